"""Choose k, and other parameters, by cross-validation.

The neighbours for k are the first k of those for any larger k. So each fold is searched once, at the
largest k, and the vote of each candidate reports every k on its way outwards.

    select        the call and its result
    _task, _grid  the data, and the candidates
    _sweep        each fold and each search in turn
    _batches      which predictions to hold at once
    _fold_models  a fitted fold and its search
    _tallies      the votes on that search
    _scoring      from predictions to scores
"""
