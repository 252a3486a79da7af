"""The number formats that a workbook names by number alone (ECMA-376 part 1, 18.8.30).

Those that depend on the user's locale are given here without a currency sign, or as a full date.
"""

BUILTIN_FORMATS: dict[int, str] = {
    1: "0",
    2: "0.00",
    3: "#,##0",
    4: "#,##0.00",
    9: "0%",
    10: "0.00%",
    11: "0.00E+00",
    48: "##0.0E+0",
    12: "# ?/?",
    13: "# ??/??",
    49: "@",
    **dict.fromkeys((5, 6, 37, 38, 41, 42), "#,##0;(#,##0)"),
    **dict.fromkeys((7, 8, 39, 40, 43, 44), "#,##0.00;(#,##0.00)"),
    14: "yyyy-mm-dd",
    15: "d-mmm-yy",
    16: "d-mmm",
    17: "mmm-yy",
    22: "yyyy-mm-dd h:mm",
    18: "h:mm AM/PM",
    19: "h:mm:ss AM/PM",
    45: "mm:ss",
    46: "[h]:mm:ss",
    47: "mm:ss",
    **dict.fromkeys((20, 32), "h:mm"),
    **dict.fromkeys((21, 33), "h:mm:ss"),
    **dict.fromkeys((27, 28, 29, 30, 34, 35, 36, *range(50, 59)), "yyyy-mm-dd"),
    31: 'yyyy"年"m"月"d"日"',
}
