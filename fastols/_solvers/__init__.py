"""From summaries to coefficients. `auto` is the policy above the others."""
