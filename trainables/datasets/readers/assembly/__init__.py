"""Build a domain from annotation tables: select the tables, locate their images, and check the labels."""
