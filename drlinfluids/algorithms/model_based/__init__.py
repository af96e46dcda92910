"""The model-based algorithm, which trains a policy by backpropagation through a learned model of the flow."""
