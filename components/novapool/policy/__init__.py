"""The policy pack: reads a stack's resources, rebuilds a Plan from them and applies the rules.

Only `pack` imports Pulumi.
"""
