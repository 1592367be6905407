"""The functions that traders build series with. `features` exports them."""
