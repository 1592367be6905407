"""The language of a `Condition`: its functions, terms, parser, and the blocks that a search builds terms from."""
