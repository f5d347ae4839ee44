"""What a study asks: variables, goal and settings, validated once. Nothing here runs a model."""
