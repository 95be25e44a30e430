import gc

from gymjax._compiler.codegen.llvm import handler

# Tracing makes millions of small objects, and by default the collector runs after every 700.
gc.set_threshold(50_000, 20, 20)


def pytest_addoption(parser):
    parser.addoption("--no-kernel", action="store_true", help="run every compiled env through XLA")


def pytest_configure(config):
    handler.IS_SUPPORTED &= not config.getoption("--no-kernel")
    # A filter that makes NumPy's warnings errors adds checks to a compiled env, and the tests must
    # run the program that users get. Our own warnings, and JAX's, stay errors.
    config.addinivalue_line("filterwarnings", "ignore::RuntimeWarning:(?!gymjax|jax).*")
