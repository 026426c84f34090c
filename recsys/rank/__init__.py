"""Who should get this job: eligibility, candidates, training and recommending."""
