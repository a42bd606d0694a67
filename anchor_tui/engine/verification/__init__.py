"""What checks prove about a commit. `grade.assess` decides, from results gathered elsewhere."""
