"""A whole site on one machine, for `nodulant demo`, the benchmarks and the tests."""
