set(long test_programs.py test_pytorch_suite.py test_training.py)
list(TRANSFORM long PREPEND --ignore= OUTPUT_VARIABLE without_long)
hocket_add_python_test(torch ARGUMENTS ${without_long} -k "not (against_gloo and compiled)"
                       NEEDS _native hocket_cli doubles_for_python)
hocket_add_python_test(torch_long LONG ARGUMENTS ${long})
hocket_add_python_test(torch_compiled LONG ARGUMENTS test_against_gloo.py -k compiled)
