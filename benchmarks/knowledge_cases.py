"""Made-up documents and questions for `knowledge_matches.py`. The labels are model-labelled.

A line has a question, then each phrase that shows a right passage. A question with no phrase has
no answer in the documents. The lines after `---` were written when the thresholds were final.
"""

DOCUMENTS = {
    "it-guide.md": """# IT guide

## Passwords

A password has at least 14 characters and expires after 180 days. Reset a forgotten one at
id.example.com/reset. Five wrong tries lock the account for 20 minutes.

## Guest Wi-Fi

Visitors join the network Larkspur-Guest. Reception prints a voucher that lasts eight hours.

## Laptops

### Replacement

A laptop is replaced after four years, or earlier if a repair would cost more than 400 USD.

### Loss or theft

Call the security desk on extension 4400 within one hour, so that the disk can be wiped remotely.

## Installing software

Install programs from the Company Portal. Anything else needs a licence check by IT, which takes
three working days.

## Email

A mailbox holds 50 GB. Attachments over 25 MB are refused, so share a link instead. Deleted mail
can be recovered for 30 days.

## Phishing

Do not click the link. Forward the message to phish@example.com and delete it.

## Rolling back a release

Run `shipit rollback --to PREVIOUS` from the deploy host. Database migrations are not undone.

## On-call

The rota changes on Tuesday at 10:00. Acknowledge a page within 15 minutes. Each week on call is
paid 220 USD.
""",
    "people.txt": """Working at Larkspur

Working hours
Core hours are 10:00 to 15:30. Outside them, staff choose when to start and finish, as long as the
week adds up to 38 hours. Overtime must be agreed in advance, and is given back as time off.

Remote work
Staff may work from home on up to three days a week. Working from another country is limited to 20
days a year, for tax reasons. The company pays 300 USD once towards a desk and chair.

Probation and notice
New staff serve a probation of six months. During it, either side may end the contract with two
weeks of notice. After it, the notice period is two months.

Parental leave
A parent who gives birth has 22 weeks of leave on full pay. The other parent has eight weeks, which
can be taken in two blocks before the child's first birthday.

Learning
Everyone has a budget of 1,200 USD a year for courses, books and conferences. What is not spent by
December is lost. The company also pays for the first attempt at a professional exam.

Pay
Salaries are paid on the 25th of the month, or on the Friday before if that is a weekend. Payslips
are in the people portal. Pay is reviewed each April.

Referrals
If someone you referred is hired and stays for six months, you receive a bonus of 1,500 USD.
Managers receive none for their own teams.

Bereavement
After the death of a close relative, staff may take five paid days. A manager can add two days for
travel to the funeral.

The office
Dogs are welcome on Fridays, if they stay out of the kitchen. Bicycles go in the basement, where
there are showers. The car park has 30 spaces, which are booked a day ahead in the people portal.
""",
    "行政管理规定.md": """# 行政管理规定

## 考勤

上班时间为九点至十八点。每月迟到三次以内不扣款，超过的每次扣五十元。忘记打卡的，须在两天内提交补卡申请。

## 加班

加班须事先经部门经理批准。工作日加班可调休，法定节假日加班按三倍工资支付。

## 出差

### 住宿标准

一线城市每晚不超过五百元，其他城市不超过三百五十元。

### 交通

乘坐高铁限二等座。行程超过一千二百公里的，可乘飞机经济舱。

## 用章

使用公章须填写用印申请单，由法务审核。公章不得带出公司，确需外带的须两人同行。

## 会议室

会议室在办公系统中预订，单次不超过两小时。开始后十五分钟无人到场的，预订自动取消。

## 门禁卡

门禁卡丢失的，应立即到前台挂失。补办工本费为二十元。

## 婚假

依法登记结婚的员工享有十天婚假，须在领证后一年内一次休完。

## 离职

正式员工辞职须提前三十天书面通知，试用期内提前三天。离职前须归还电脑并完成工作交接。
""",
    "仓库安全守则.txt": """仓库安全守则

第一条 为保障人员和货物安全，制定本守则。本守则适用于公司各仓库的员工及外来人员。

第二条 进入库区须佩戴安全帽，穿反光背心。访客须在门卫处登记，并由员工全程陪同。

第三条 叉车须由持证人员驾驶，库内时速不得超过五公里。严禁用叉车载人。

第四条 货物堆放高度不得超过三米，与墙壁保持半米以上距离。消防通道内不得堆放任何物品。

第五条 库区严禁吸烟和使用明火。违者罚款五百元，再犯的予以辞退。

第六条 灭火器每月检查一次，消防演练每半年举行一次。发现火情应立即按下报警按钮，并撤离至北门集合点。

第七条 冷库温度应保持在二至八摄氏度，每两小时记录一次。温度异常超过三十分钟的，须通知质量部。

第八条 每季度最后一个周五进行盘点。账实差异超过千分之三的，须书面说明原因。

第九条 化学品泄漏时，先用吸附棉围堵，再通知安全员。不得用水冲洗。

第十条 发生工伤的，班组长须在二十四小时内向人事部报告，并保留现场照片。

第十一条 过期或破损的货物由仓库主管提出报废申请，经财务部确认后统一销毁。

第十二条 本守则由安全管理部负责解释，自发布之日起施行。
""",
}

QUESTIONS = """
how long does my password have to be | 14 characters
forgot my password, where do I reset it? | id.example.com/reset
my account got locked after too many wrong tries, how long do I wait | 20 minutes
a client is visiting, how do they get on the wifi | Larkspur-Guest
when can I get a new laptop | four years
someone stole my laptop on the train!! who do I call | extension 4400
am I allowed to install my own software | Company Portal
what's the biggest attachment I can email | 25 MB
can I get back an email I deleted last week | 30 days
got a phishing mail, what should I do with it | phish@example.com
bad release in prod, how do I roll back | shipit rollback
how much extra do we get for being on call | 220 USD
how fast do I need to acknowledge a page | 15 minutes
what are the core hours | 10:00 to 15:30
do we get paid for overtime | given back as time off
how many days can I work from home | three days a week
can I work from Spain for a month? | 20
how long is probation | six months
what's my notice period if I quit | two months
my wife is having a baby, how much leave do I get | eight weeks
is there a budget for conferences | 1,200 USD
when is payday | 25th
where do I find my payslip | people portal
is there a referral bonus | 1,500 USD
my grandmother died, can I take time off for the funeral | five paid days
can I bring my dog to the office | Dogs are welcome
how do I book a space in the car park | 30 spaces
how big is my mailbox | 50 GB
will the company pay for a chair for my home office | 300 USD
Quick one: how often do passwords expire? | 180 days
迟到会扣钱吗 | 五十元
早上忘打卡了怎么办 | 补卡申请
国庆节加班工资怎么算 | 三倍工资
加班能调休吗 | 可调休
去上海出差住宿标准是多少 | 五百元
出差能坐高铁一等座吗 | 二等座
公章可以带出去吗 | 两人同行
想盖个公章要走什么流程 | 用印申请单
会议室一次最多能订多久 | 两小时
门禁卡丢了咋办 | 前台挂失
请问婚假有多少天呀 | 十天婚假
辞职要提前多久说 | 三十天
几点上班 | 九点
进仓库要戴安全帽吗 | 安全帽
叉车最快能开多快 | 五公里
货最高能堆多高 | 三米
在库区吸烟会怎么处罚 | 罚款五百元
灭火器多久检查一次 | 每月检查
冷库温度要求是多少 | 二至八
仓库什么时候盘点 | 最后一个周五
化学品漏了该怎么处理 | 吸附棉
有人工伤了要多久内上报 | 二十四小时
过期的货怎么报废 | 报废申请
试用期离职要提前几天 | 提前三天
补办门禁卡要多少钱 | 二十元
着火了去哪里集合 | 北门
good morning!
what's the capital of Australia
is Python better than Go?
what is the dress code
do we have a pension plan
how many vacation days do I get
my laptop screen is flickering
Outlook crashes when I open an attachment, error 0x8004010F
the wifi on floor 3 keeps dropping
what's the password for the staging database
does the company pay for a gym membership
can I get a company phone
who is on call tonight
tell me a joke about managers
what is the sick leave policy
release 4.2 failed with ERR_MIGRATION_TIMEOUT
send an email to Priya about the budget
how do I set up the VPN
谢谢啦
今天中午吃什么
产假有多少天
公司有没有班车
出差补贴一天多少钱
会议室的空调坏了
叉车启动不了，报 E-207
年终奖什么时候发
社保按什么基数交
帮我写一首关于仓库的诗
上海明天温度多少
电脑开不了机怎么办
员工宿舍怎么申请
仓库的租金是多少
---
what's the guest wifi called | Larkspur-Guest
how long does a wifi voucher last | eight hours
how old does a laptop have to be before it's replaced | four years
I think I got a phishing email, who do I forward it to | phish@example.com
how long does the licence check for new software take | three working days
what day does the on-call rota change | Tuesday
does a rollback undo database migrations? | not undone
how many hours a week do we work | 38 hours
notice period during probation? | two weeks
how many weeks of parental leave are there | 22 weeks
does unused learning budget carry over | is lost
when are salaries paid | 25th
where can I leave my bicycle | basement
what's the minimum password length | 14 characters
一个月可以迟到几次 | 三次
加班需要谁批准 | 部门经理
多远可以坐飞机 | 一千二百公里
二线城市住酒店一晚多少钱 | 三百五十元
订了会议室没去会怎样 | 自动取消
婚假能分开休吗 | 一次休完
访客进仓库要登记吗 | 门卫处登记
叉车能不能载人 | 严禁用叉车载人
消防演练多久搞一次 | 每半年
盘点差异多大要写说明 | 千分之三
how do I get a second monitor
what's the printer's IP address
can I take unpaid leave
how long are chat messages kept
my mailbox won't sync on my phone
is there a signing bonus
have a nice weekend
丧假有几天
食堂几点开门
打印机卡纸了
出差能租车吗
今天心情不好
"""

SAMPLE_QUESTIONS = """
how much can a clerk approve | 5,000
can I approve my own payment request? | Nobody approves their own
a supplier emailed new bank details, what do I do | A second person confirms
what do we check before paying an invoice | must match the order
how often are suppliers reviewed | Once a year
can we keep ordering from a high risk supplier | No new orders
what documents does a new supplier need | business licence
who decides whether a supplier is admitted | purchasing manager admits
the supplier's certificate expired, can we still order | orders are blocked
which contract terms need legal review | Automatic renewal
what's our standard penalty for late delivery | 0.5%
how early do we have to decide on renewing a contract | 90 days
supplier breached the contract, what now | written notice
getting ERR_POOL_EXHAUSTED on the order service | longest queries
seeing 502s during the deploy, is that normal | 20 seconds
vpn drops every 30 minutes | Update the VPN client
invoice sync died with a KeyError | renamed a field
ERROR gw-2 GET /portal/home 401 ERR_TOKEN_EXPIRED token_age=361s | chronyc
user has a new phone and is locked out of MFA | video call | 视频通话
how long do portal tokens live | 300 seconds
supplier admission requirements | business licence | 营业执照
three-way match failed | delivery that was not booked | 到货未入账
采购经理最多能批多少钱的付款 | 50,000
供应商要改银行账户怎么核实 | 第二人
新供应商准入需要哪些材料 | 营业执照
供应商多久评审一次 | 每年评审
高风险的供应商还能继续合作吗 | 不得新增订单
什么样的合同要给法务审 | 自动续约
合同到期前多久要决定续不续 | 90 天
供应商违约了怎么处理 | 书面通知
归档日志保留几天 | 14 天
消息队列积压了怎么办 | 消费者
共享盘打不开，提示 0x80070035 | DNS
换了手机登录不上了 | 视频通话
数据库备份失败了 | 清理脚本
数据权限怎么申请 | RBAC
可以把发票拆开来付吗 | 拆分发票
延迟交货的违约金是多少 | 0.5%
how are you today
what is the travel policy
which supplier is the cheapest
can I pay a supplier in bitcoin
how do I reset my password
the printer shows ERR_PAPER_JAM
what are our standard payment terms
who is the finance director
is Kubernetes hard to learn
the portal is very slow today
how do I write a good contract for my flat
sign-in page shows a blank screen in Safari
年假有几天
供应商送礼能收吗
报销上传发票报 FP-3021 怎么弄
合同模板在哪里下载
数据库连接超时，报 ORA-12170
付款一般几天能到账
明天北京会下雨吗
你是谁
---
what's the purchasing manager's approval limit | 50,000
can I split an invoice to get it approved | splits an invoice
payment refused with ERR_PO_MISMATCH | not booked | 到货未入账
what happens to a medium risk supplier | improvement plan
who can reinstate a suspended supplier | suspends or
does a prepayment of 40% need legal review | Prepayment above
can we order under an expired contract | expired contract
our TLS certificate expired, how do I renew it | DNS credential
新供应商一定要有 ISO 9001 吗 | ISO 9001
命中制裁名单的供应商怎么处理 | 暂停
审批人休假了付款谁来批 | 代理人
门户令牌有效期多长 | 300 秒
how do I request a new laptop
what's the limit on the company credit card
the order service returns 404 for every product
nice to meet you
供应商的保证金收多少
邮箱登录不了，提示 550
发票抬头写什么
"""
