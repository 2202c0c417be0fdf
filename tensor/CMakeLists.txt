weft_add_layer(tensor)
