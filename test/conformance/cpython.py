"""Runs CPython's test driver, and prints each result on a line of its own.

The driver's own report is mixed with what the tests print, and its XML leaves out
a module that fails.
"""
import os
import unittest
from test.libregrtest import main

output = os.dup(1)


def report(method, word):
    original = getattr(unittest.TestResult, method)

    def reporting(self, test, *details):
        if method != "addSubTest" or details[1]:
            name = getattr(test, "test_case", test).id().removeprefix("test.").split(".", 1)[-1]
            os.write(output, f"\nresult {word} {name}\n".encode())
        original(self, test, *details)

    setattr(unittest.TestResult, method, reporting)


for method, word in dict(Success="pass", ExpectedFailure="pass", Skip="skip", Error="fail", Failure="fail",
                         SubTest="fail", UnexpectedSuccess="fail").items():
    report("add" + method, word)
if __name__ == "__main__":
    main()
