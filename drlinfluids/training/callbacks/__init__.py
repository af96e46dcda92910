"""The tasks of a training run other than collecting rollouts and learning from them."""
