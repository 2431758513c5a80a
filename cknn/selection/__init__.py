"""Choose k by cross-validation.

The neighbours for k are the first k of those for any larger k. So each fold is searched once, at the
largest k, and the vote reports every k on its way outwards.
"""
