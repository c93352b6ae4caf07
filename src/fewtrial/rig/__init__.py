"""Running an agent on a plant in real time, safely."""
