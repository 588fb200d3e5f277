"""The pipelined recurrent network with its FIR stage, trained jointly or as in the paper."""
