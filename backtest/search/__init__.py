"""The genetic search: genes, scoring and breeding."""
