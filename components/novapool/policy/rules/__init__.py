"""The rules that only the policy pack applies."""
