weft_add_layer(training)
