// One thread hands a run's fault, if any, to the host, which polls `has_arrived`.

struct Parameters {
  Fault* on_device;
  volatile Fault* on_host;
};

DEVICE void run(const Parameters& p) {
  if (p.on_device->subject != 0) {
    p.on_host->subject = p.on_device->subject;
    p.on_host->index = p.on_device->index;
    p.on_host->limit = p.on_device->limit;
    p.on_device->subject = 0;
    __threadfence_system();
  }
  p.on_host->has_arrived = 1;
}
