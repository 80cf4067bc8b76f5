"""How accurate the models and their explanations are."""
