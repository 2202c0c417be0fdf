weft_add_layer(runtime)
