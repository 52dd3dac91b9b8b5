"""The alarm rule: pure logic, without I/O."""
