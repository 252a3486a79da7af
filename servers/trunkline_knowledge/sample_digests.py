"""Digests of the sample in examples/company/knowledge. When it changes, add the new ones."""

PASSAGE_DIGESTS = {
    "Contract risk policy": {"4f211fa0208a", "c2d95b822f12", "f24dbf9ec9d7"},
    "Payment approval policy": {"7da84f3beb97", "f98885862007", "f457b8a3df0c"},
    "Supplier admission policy": {"b9d604c617c5", "16e293c6bdb1", "80b2f9fcf4fa"},
    "Supplier review policy": {"1d14da91a3ff", "da818fec1c0c"},
    "付款审批管理办法": {"e034f9a76c4d", "cffa509b38a4", "507bf68cddd7"},
    "供应商准入管理办法": {"42402136c499", "638339225215", "a002350ca050"},
    "供应商评审管理办法": {"d164280625e1", "4d3c8c0a5708"},
    "合同风险管理办法": {"d408e281d61b", "00b84b2b3411", "a82420004e0a"},
    "Service runbook": {
        "4cc76e120f84",
        "75fdae7b8736",
        "4ba5aab8bc11",
        "0aaa68841382",
        "7cc6935fa45a",
    },
    "Sign-in runbook": {"a2fcc3c44320", "9b0069b8c020", "fb7340e03ca1"},
    "备份与网络故障手册": {"c7968e20703b", "f1b8229d42eb", "8bcb59a6ebdd"},
    "登录故障处理手册": {"2125c50de0cd", "abef8ef5cb1b"},
}
"""By the title of the document."""

GLOSSARY_DIGEST = "2bed5962b1ee"
