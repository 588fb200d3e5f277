"""Ways to forecast many steps, each cheap enough to be tried from many earlier moments."""
