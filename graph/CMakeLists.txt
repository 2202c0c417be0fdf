weft_add_layer(graph FOLDERS ops layers passes)
