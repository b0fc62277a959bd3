"""The networks of "Cross Domain Adaptation using Adversarial networks with Cyclic loss" (paper 1)."""
