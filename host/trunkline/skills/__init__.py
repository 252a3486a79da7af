"""Skills: guidance for a model, and workflows that code runs."""
