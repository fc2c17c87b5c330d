# The drugs, their effects and the rows in this workspace are invented. The labels are model-labelled.
judge: local
