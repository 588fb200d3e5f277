"""The gradient RBF network: its nodes, their selection, and the network that runs online."""
