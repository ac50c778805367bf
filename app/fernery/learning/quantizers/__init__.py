"""Learning vocabularies of local features (Krapac, Verbeek and Jurie, 2011)."""
