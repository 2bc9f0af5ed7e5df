"""Does breathing drive the heart rate of a sleeping patient, or the other way round?

After Schreiber, "Measuring information transfer" (Phys. Rev. Lett. 85, 461). The recording is
samples 2350-3550 of data set B of the Santa Fe time series competition (Rigney et al., 1993), as
a text file whose first two columns are heart rate and chest volume.

    python examples/papers/heart_and_breath.py extract.txt
"""

import argparse

import numpy as np

import corexq as cq


def main() -> None:
    parser = argparse.ArgumentParser(description="Transfer entropy between heart and breath.")
    parser.add_argument("recording", help="the text file of samples")
    heart, breath = np.loadtxt(parser.parse_args().recording, comments="%", usecols=(0, 1)).T
    print("breath to heart:", cq.transfer_entropy(breath, heart, history=2))
    print("heart to breath:", cq.transfer_entropy(heart, breath, history=2))


if __name__ == "__main__":
    main()
