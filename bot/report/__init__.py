"""Pure functions from verdicts to text. The wording is made once, as a `Page`, and each format only lays it out."""
