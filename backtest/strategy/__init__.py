"""What a trader writes: parameters, rules, and the class that holds them."""
