"""The learned model of the flow: an encoder, the dynamics of its latent state, and the reward."""
