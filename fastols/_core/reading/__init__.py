"""Reading the input's own memory, of any dtype and layout, into blocks of float64."""
