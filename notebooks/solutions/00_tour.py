"""Worked solutions for 00, Tour."""


def conv_shape(N, L, D, F):
    # Each of the F filters gives a number for each window, and the last two words cannot
    # start a window of three. A filter covers all D numbers of a word at once, so D becomes 1.
    return (N, F, L - 2, 1)


def feature_count(length, regions, filters):
    # Pooling leaves one number for each filter, so the length does not come into it.
    return len(regions) * filters
