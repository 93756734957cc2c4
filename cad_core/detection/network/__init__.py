"""The default engine: two 3D networks, one that proposes and one that judges."""
