// The stream of tensor/philox.h.

DEVICE Lanes<uint32, 4> philox(uint64 key, uint64 round, uint64 block) {
  Lanes<uint32, 4> words = {{uint32(block), uint32(block >> 32), uint32(round), uint32(round >> 32)}};
  uint32 key0 = uint32(key);
  uint32 key1 = uint32(key >> 32);
  for (int i = 0; i < 10; ++i, key0 += 0x9E3779B9U, key1 += 0xBB67AE85U) {
    const uint64 first = uint64(0xD2511F53) * words[0];
    const uint64 second = uint64(0xCD9E8D57) * words[2];
    words = {
        {uint32(second >> 32) ^ words[1] ^ key0, uint32(second), uint32(first >> 32) ^ words[3] ^ key1, uint32(first)}};
  }
  return words;
}

DEVICE float unit_float(uint32 word) { return float(word >> 8) * 0x1p-24F; }
