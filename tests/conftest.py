import gc

# Tracing makes millions of small objects, and by default the collector runs after every 700.
gc.set_threshold(50_000, 20, 20)
