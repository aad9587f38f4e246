"""A model behind HTTP as a source of answers. This is the only part of the product that uses the network."""
