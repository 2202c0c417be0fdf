weft_add_layer(models)
