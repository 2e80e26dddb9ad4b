def pytest_addoption(parser):
    parser.addoption(
        "--from-source",
        action="store_true",
        help="also let pip build the package, which compiles everything again for each way",
    )
