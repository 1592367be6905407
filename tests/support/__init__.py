"""Plain references and seeded inputs that the tests share."""
