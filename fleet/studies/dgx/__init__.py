"""The tables and figures of Špeťko et al. 2021, for any server."""
