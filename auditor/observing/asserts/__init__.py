"""`pytest --audit-asserts`: judging each comparison of a suite against how its expected value was made."""
