"""Tests of several channels together, and of a response to inputs."""
