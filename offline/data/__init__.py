"""Label tables, clips, and the sounds and mixtures made from them."""
