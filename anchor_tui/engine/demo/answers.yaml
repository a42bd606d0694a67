# What the replay says for each plan. These were written for the demo, not captured from a server.
fix-change:
  step-1-try-1: |
    The till adds the price to what was paid, which is generous but wrong. It should take it away.

    File: teahouse/till.py
    ```python
    <<<<<<< SEARCH
        return paid + price
    =======
        return paid - price
    >>>>>>> REPLACE
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  review: |
    One operator changed, and the tests cover both change and exact money. Paying too little gives a
    negative amount, which the plan does not ask about.

    Verdict: ACCEPT

free-tenth-cup:
  step-1-try-1: |
    The first cup is free instead of the tenth, so I compare with 10.

    File: teahouse/loyalty.py
    ```python
    <<<<<<< SEARCH
        return cup % 10 == 1
    =======
        return cup == 10
    >>>>>>> REPLACE
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  step-1-try-2: |
    The failing test shows that the twentieth cup is free as well. It is every tenth cup, not only the
    tenth.

    File: teahouse/loyalty.py
    ```python
    <<<<<<< SEARCH
        return cup % 10 == 1
    =======
        return cup % 10 == 0
    >>>>>>> REPLACE
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  review: |
    Every multiple of 10 is now free and the first cup is paid for. No test was changed.

    Verdict: ACCEPT

brew-timer:
  step-1-try-1: |
    The times go beside the temperatures, in the same shape.

    File: teahouse/kettle.py
    ```python
    DEGREES = {"sencha": 75, "oolong": 90, "assam": 100}
    SECONDS = {"sencha": 60, "oolong": 150, "assam": 240}


    def temperature(tea):
        return DEGREES[tea]


    def steep_seconds(tea):
        return SECONDS[tea]
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  step-2-try-1: |
    A new module puts the time and the temperature into one line.

    File: teahouse/timer.py
    ```python
    from teahouse.kettle import steep_seconds, temperature


    def instructions(tea):
        minutes, seconds = divmod(steep_seconds(tea), 60)
        return f"{tea}: {minutes}:{seconds:02} at {temperature(tea)} C"
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  review: |
    Both steps do what they say. But a tea that is missing from the two tables raises a bare KeyError,
    and one table would keep time and temperature together.

    Verdict: REVISE

print-receipts:
  step-1-try-1: |
    One line for each cup, then the total.

    File: teahouse/receipt.py
    ```python
    from teahouse.menu import price
    from teahouse.money import show


    def receipt(teas):
        lines = [f"{tea} {show(price(tea))}" for tea in teas]
        total = sum(price(tea) for tea in teas)
        return "\n".join([*lines, f"total {show(total)}"])
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  review: |
    It reuses the menu and the money format, and sums in whole cents.

    Verdict: ACCEPT

iced-tea:
  step-1-try-1: |
    One more line in the price list.

    File: teahouse/menu.py
    ```python
    <<<<<<< SEARCH
        # Cold drinks
    =======
        # Cold drinks
        "iced": 375,
    >>>>>>> REPLACE
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  step-2-try-1: |
    A replay cannot read your notes, so I take them to be about the summer.

    File: teahouse/menu.py
    ```python
    <<<<<<< SEARCH
    }


    def price(tea):
    =======
    }
    SUMMER_ONLY = {"iced"}


    def is_sold(tea, month):
        return tea not in SUMMER_ONLY or month in (6, 7, 8)


    def price(tea):
    >>>>>>> REPLACE
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  # A conflict may come in any round, and the replay knows only the step's number.
  step-2-try-2: &mend |
    The merge kept jasmine and dropped iced tea. There is room for both.

    File: teahouse/menu.py
    ```python
    <<<<<<< SEARCH
        "jasmine": 390,
    }
    =======
        "jasmine": 390,
        # Cold drinks
        "iced": 375,
    }
    >>>>>>> REPLACE
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  step-3-try-1: *mend
  step-4-try-1: *mend
  step-5-try-1: *mend
  step-6-try-1: *mend
  review: |
    The price is right. No command checks "in summer only": if the diff says nothing of the seasons,
    send it back as Needs Work.

    Verdict: ACCEPT

combine-iced-tea:
  step-1-try-1: *mend
  review: |
    Jasmine and iced tea are both on the menu.

    Verdict: ACCEPT

summer-board:
  step-1-try-1: |
    The board asks the menu, so the two cannot disagree.

    File: teahouse/chalk.py
    ```python
    from teahouse.menu import price


    def special():
        return f"Iced tea, {price('iced')} cents"
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  review: |
    The price comes from the menu.

    Verdict: ACCEPT

show-cents:
  step-1-try-1: |
    A format of two decimals keeps the trailing zero.

    File: teahouse/money.py
    ```python
    <<<<<<< SEARCH
        return f"${cents / 100}"
    =======
        return f"${cents / 100:.2f}"
    >>>>>>> REPLACE
    ```

    ## Result
    Done.

    ## How to verify
    Run the step's check.
  review: |
    Whole and half dollars now show two decimals, as the test asks.

    Verdict: ACCEPT

explain-the-code:
  step-1-try-1: |
    One line says what the package holds.

    File: teahouse/__init__.py
    ```python
    """The till, kettle and loyalty cards of a tea shop. Prices are in cents."""
    ```

    ## Result
    Done.

    ## How to verify
    Import the package.
  review: |
    The docstring agrees with the README.

    Verdict: ACCEPT

write-the-hours:
  step-1-try-1: |
    File: HOURS.md
    ```
    We are open from 8 to 6, Monday to Friday.
    ```

    ## Result
    Done. Note that the plan does not say whether we open on Saturdays.

    ## How to verify
    Read it.
  review: |
    It says what the plan asks for.

    Verdict: ACCEPT
