raise RuntimeError("the host supplies this module, so this file never runs")
