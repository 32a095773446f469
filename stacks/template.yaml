AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: duetime, a task scheduler

# The stack with default settings. rendering.py completes it with duetime.toml and with monitoring.py's alarms and
# dashboard, and makes plain CloudFormation of it; `duetime deploy --package DIR` writes the result.
# Intrinsic functions are written in their long form, so that any YAML reader can load this file.

Globals:
  Function:
    Runtime: python3.13
    Architectures: [arm64]
    MemorySize: 1024
    # The longest delivery (delivery_timeout) and a minute more.
    Timeout: 90
    # Metrics are log lines of no level, which count as INFO. Lambda's own lines on each invocation are left out.
    LoggingConfig: {LogFormat: JSON, ApplicationLogLevel: INFO, SystemLogLevel: WARN}
    Environment:
      Variables:
        # The other settings are in the zip.
        DUETIME_NAMES:
          Fn::Sub: '{"stack":"${AWS::StackName}","tasks_table":"${TasksTable}","runs_table":"${RunsTable}","queue_url":"${DelayQueue}","failure_bucket":"${FailureBucket}"}'

Resources:
  # ---- Data. It outlives the stack, under names that a later deploy finds again.

  TasksTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: {"Fn::Sub": "${AWS::StackName}-tasks"}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      BillingMode: PAY_PER_REQUEST
      KeySchema:
        - {AttributeName: id, KeyType: HASH}
      AttributeDefinitions:
        - {AttributeName: id, AttributeType: S}
        - {AttributeName: taskDateTime, AttributeType: S}
        - {AttributeName: taskFireAt, AttributeType: "N"}
        - {AttributeName: taskGroup, AttributeType: S}
        - {AttributeName: taskFailed, AttributeType: S}
        - {AttributeName: taskOrder, AttributeType: S}
      # All three are sparse: a task pays only for those that it is in.
      GlobalSecondaryIndexes:
        - IndexName: taskDateTime
          KeySchema:
            - {AttributeName: taskDateTime, KeyType: HASH}
            - {AttributeName: taskFireAt, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [taskTicket, taskTimer, taskKilobytes]}
        - IndexName: taskGroup
          KeySchema:
            - {AttributeName: taskGroup, KeyType: HASH}
            - {AttributeName: taskOrder, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: taskFailed
          KeySchema:
            - {AttributeName: taskFailed, KeyType: HASH}
            - {AttributeName: taskOrder, KeyType: RANGE}
          Projection: {ProjectionType: KEYS_ONLY}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}
      StreamSpecification: {StreamViewType: NEW_AND_OLD_IMAGES}

  RunsTable:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      TableName: {"Fn::Sub": "${AWS::StackName}-runs"}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      BillingMode: PAY_PER_REQUEST
      KeySchema:
        - {AttributeName: id, KeyType: HASH}
        - {AttributeName: key, KeyType: RANGE}
      AttributeDefinitions:
        - {AttributeName: id, AttributeType: S}
        - {AttributeName: key, AttributeType: S}
      TimeToLiveSpecification: {AttributeName: ttl, Enabled: true}

  # Stream batches that a function gave up on. S3 is the one destination that is given the records themselves.
  FailureBucket:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketName: {"Fn::Sub": "${AWS::StackName}-failed-${AWS::AccountId}-${AWS::Region}"}
      BucketEncryption:
        ServerSideEncryptionConfiguration: [{ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}]
      PublicAccessBlockConfiguration:
        {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}

  FailureBucketPolicy:
    Type: AWS::S3::BucketPolicy
    Properties:
      Bucket: {Ref: FailureBucket}
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: "s3:*"
            Resource: [{"Fn::GetAtt": [FailureBucket, Arn]}, {"Fn::Sub": "${FailureBucket.Arn}/*"}]
            Condition: {Bool: {"aws:SecureTransport": "false"}}

  # ---- Queues. Their messages are hints, without payloads, and the poller makes up for a lost one.

  DelayQueue:
    Type: AWS::SQS::Queue
    Properties:
      # Six times the functions' timeout.
      VisibilityTimeout: 540
      MessageRetentionPeriod: 86400
      SqsManagedSseEnabled: true
      RedrivePolicy: {deadLetterTargetArn: {"Fn::GetAtt": [DeadLetterQueue, Arn]}, maxReceiveCount: 5}

  DeadLetterQueue:
    Type: AWS::SQS::Queue
    Properties:
      # Longer than the delay queue's, since a dead letter keeps its first enqueue time.
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  DelayQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: DelayQueue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: "sqs:*"
            Resource: {"Fn::GetAtt": [DelayQueue, Arn]}
            Condition: {Bool: {"aws:SecureTransport": "false"}}

  DeadLetterQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [{Ref: DeadLetterQueue}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: "sqs:*"
            Resource: {"Fn::GetAtt": [DeadLetterQueue, Arn]}
            Condition: {Bool: {"aws:SecureTransport": "false"}}

  # ---- Functions. New settings reach them in this order, and clients last, so that nothing writes a task
  # to a shard that the poller does not read, or for a target that an executor would refuse.

  PollProcessor:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: {"Fn::Sub": "${AWS::StackName}-poll-processor"}
      Handler: duetime.functions.poll_processor.handler.handler
      CodeUri: bundle.zip
      Role: {"Fn::GetAtt": [PollProcessorRole, Arn]}
      LoggingConfig: {LogGroup: {Ref: PollProcessorLogs}}

  PollProcessorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {"Fn::Sub": "/aws/lambda/${AWS::StackName}-poll-processor"}
      RetentionInDays: 30

  QueueExecutor:
    Type: AWS::Serverless::Function
    DependsOn: [PollProcessor]
    Properties:
      FunctionName: {"Fn::Sub": "${AWS::StackName}-queue-executor"}
      Handler: duetime.functions.queue_executor.handler.handler
      CodeUri: bundle.zip
      Role: {"Fn::GetAtt": [QueueExecutorRole, Arn]}
      LoggingConfig: {LogGroup: {Ref: QueueExecutorLogs}}

  QueueExecutorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {"Fn::Sub": "/aws/lambda/${AWS::StackName}-queue-executor"}
      RetentionInDays: 30

  TtlExecutor:
    Type: AWS::Serverless::Function
    DependsOn: [PollProcessor]
    Properties:
      FunctionName: {"Fn::Sub": "${AWS::StackName}-ttl-executor"}
      Handler: duetime.functions.ttl_executor.handler.handler
      CodeUri: bundle.zip
      Role: {"Fn::GetAtt": [TtlExecutorRole, Arn]}
      LoggingConfig: {LogGroup: {Ref: TtlExecutorLogs}}

  TtlExecutorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {"Fn::Sub": "/aws/lambda/${AWS::StackName}-ttl-executor"}
      RetentionInDays: 30

  TaskScheduler:
    Type: AWS::Serverless::Function
    DependsOn: [QueueExecutor, TtlExecutor]
    Properties:
      FunctionName: {"Fn::Sub": "${AWS::StackName}-task-scheduler"}
      Handler: duetime.functions.task_scheduler.handler.handler
      CodeUri: bundle.zip
      Role: {"Fn::GetAtt": [TaskSchedulerRole, Arn]}
      LoggingConfig: {LogGroup: {Ref: TaskSchedulerLogs}}

  TaskSchedulerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: {"Fn::Sub": "/aws/lambda/${AWS::StackName}-task-scheduler"}
      RetentionInDays: 30

  SettingsParameter:
    Type: AWS::SSM::Parameter
    DependsOn: [TaskScheduler]
    Properties:
      Name: {"Fn::Sub": "/duetime/${AWS::StackName}"}
      Description: The settings that this stack's clients read
      Type: String
      Value:
        Fn::Sub: '{"stack":"${AWS::StackName}","tasks_table":"${TasksTable}","runs_table":"${RunsTable}","queue_url":"${DelayQueue}"}'

  # ---- Triggers

  # The poller goes by the clock and its cursor, so the next tick does the work of a failed or stale one.
  # Its input names the version of the file's schedules. It changes last, so the poller applies them only then.
  MinuteRule:
    Type: AWS::Events::Rule
    DependsOn: [SettingsParameter]
    Properties:
      ScheduleExpression: rate(1 minute)
      State: ENABLED
      Targets:
        - Id: poller
          Arn: {"Fn::GetAtt": [PollProcessor, Arn]}
          RetryPolicy: {MaximumRetryAttempts: 2, MaximumEventAgeInSeconds: 120}

  MinuteRulePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: {Ref: PollProcessor}
      Action: "lambda:InvokeFunction"
      Principal: events.amazonaws.com
      SourceArn: {"Fn::GetAtt": [MinuteRule, Arn]}

  PollProcessorRetries:
    Type: AWS::Lambda::EventInvokeConfig
    Properties:
      FunctionName: {Ref: PollProcessor}
      Qualifier: $LATEST
      MaximumRetryAttempts: 0
      MaximumEventAgeInSeconds: 120

  # A shard takes two readers, and these are both. A record goes to S3 an hour before the stream would drop it.
  WritesMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: {Ref: TaskScheduler}
      EventSourceArn: {"Fn::GetAtt": [TasksTable, StreamArn]}
      StartingPosition: TRIM_HORIZON
      BatchSize: 100
      FunctionResponseTypes: [ReportBatchItemFailures]
      BisectBatchOnFunctionError: true
      MaximumRetryAttempts: 20
      MaximumRecordAgeInSeconds: 82800
      DestinationConfig: {OnFailure: {Destination: {"Fn::GetAtt": [FailureBucket, Arn]}}}
      FilterCriteria:
        Filters:
          # A task that has been armed; a new plain row; a plain row that may have been edited;
          # a task that has left a gate's line.
          - Pattern: '{"dynamodb":{"NewImage":{"taskStatus":{"S":["scheduled"]}}}}'
          - Pattern: '{"eventName":["INSERT","MODIFY"],"dynamodb":{"NewImage":{"taskFormat":{"N":[{"exists":false}]}}}}'
          - Pattern: '{"dynamodb":{"NewImage":{"taskSource":{"S":[{"exists":true}]}}}}'
          - Pattern: '{"dynamodb":{"OldImage":{"taskDateTime":{"S":[{"prefix":"held#"}]}}}}'

  DeletionsMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: {Ref: TtlExecutor}
      # These tasks are minutes late anyway, and sharing invocations is what makes them cheap.
      MaximumBatchingWindowInSeconds: 10
      EventSourceArn: {"Fn::GetAtt": [TasksTable, StreamArn]}
      StartingPosition: TRIM_HORIZON
      BatchSize: 100
      FunctionResponseTypes: [ReportBatchItemFailures]
      BisectBatchOnFunctionError: true
      MaximumRetryAttempts: 20
      MaximumRecordAgeInSeconds: 82800
      DestinationConfig: {OnFailure: {Destination: {"Fn::GetAtt": [FailureBucket, Arn]}}}
      FilterCriteria:
        Filters:
          # TTL deleted a task that is unfinished; a row with no status; a plain row, new or taken up.
          - Pattern: '{"userIdentity":{"type":["Service"],"principalId":["dynamodb.amazonaws.com"]},"dynamodb":{"OldImage":{"taskStatus":{"S":[{"anything-but":["done","failed","cancelled"]}]}}}}'
          - Pattern: '{"userIdentity":{"type":["Service"],"principalId":["dynamodb.amazonaws.com"]},"dynamodb":{"OldImage":{"taskStatus":{"S":[{"exists":false}]}}}}'
          - Pattern: '{"userIdentity":{"type":["Service"],"principalId":["dynamodb.amazonaws.com"]},"dynamodb":{"OldImage":{"taskFormat":{"N":[{"exists":false}]}}}}'
          - Pattern: '{"userIdentity":{"type":["Service"],"principalId":["dynamodb.amazonaws.com"]},"dynamodb":{"OldImage":{"taskSource":{"S":[{"exists":true}]}}}}'
          # The poller's pulse, which shows that this mapping is on.
          - Pattern: '{"dynamodb":{"Keys":{"id":{"S":["duetime-check#pulse"]}}}}'

  QueueMapping:
    Type: AWS::Lambda::EventSourceMapping
    Properties:
      FunctionName: {Ref: QueueExecutor}
      EventSourceArn: {"Fn::GetAtt": [DelayQueue, Arn]}
      # More than ten would need a batching window, which can hold a message for 20 seconds.
      BatchSize: 10
      FunctionResponseTypes: [ReportBatchItemFailures]
      # Leaves the poller a slot in a new account, whose limit of 10 permits no reserved concurrency.
      ScalingConfig: {MaximumConcurrency: 4}

  # ---- Permissions. rendering.py adds those on the allowed targets.

  PollProcessorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [{Ref: ExecutorPolicy}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: {"Fn::GetAtt": [PollProcessorLogs, Arn]}
              - Effect: Allow
                Action: ["sqs:SendMessage", "sqs:GetQueueAttributes"]
                Resource: {"Fn::GetAtt": [DelayQueue, Arn]}
              # A calendar in duetime.toml may change, and its waiting tasks are then moved.
              - Effect: Allow
                Action: ["dynamodb:Query"]
                Resource: {"Fn::Sub": "${TasksTable.Arn}/index/taskFailed"}
              # The audit reads every stream that the table has had in the last day.
              - Effect: Allow
                Action: ["dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator"]
                Resource: {"Fn::Sub": "${TasksTable.Arn}/stream/*"}
              - {Effect: Allow, Action: ["dynamodb:ListStreams"], Resource: "*"}
              - Effect: Allow
                Action: ["s3:ListBucket"]
                Resource: {"Fn::GetAtt": [FailureBucket, Arn]}

  QueueExecutorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [{Ref: ExecutorPolicy}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: {"Fn::GetAtt": [QueueExecutorLogs, Arn]}
              - Effect: Allow
                Action: ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:ChangeMessageVisibility", "sqs:GetQueueAttributes"]
                Resource: {"Fn::GetAtt": [DelayQueue, Arn]}

  TtlExecutorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [{Ref: ExecutorPolicy}, {Ref: StreamPolicy}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: {"Fn::GetAtt": [TtlExecutorLogs, Arn]}
              # In a small account it runs a tick that the poller had no slot for, with its audit.
              - Effect: Allow
                Action: ["dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator"]
                Resource: {"Fn::Sub": "${TasksTable.Arn}/stream/*"}
              - Effect: Allow
                Action: ["sqs:SendMessage", "sqs:GetQueueAttributes"]
                Resource: {"Fn::GetAtt": [DelayQueue, Arn]}

  # It answers the API as an ordinary client.
  TaskSchedulerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: "sts:AssumeRole"}]
      ManagedPolicyArns: [{Ref: ClientPolicy}, {Ref: StreamPolicy}]
      Policies:
        - PolicyName: own
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: ["logs:CreateLogStream", "logs:PutLogEvents"]
                Resource: {"Fn::GetAtt": [TaskSchedulerLogs, Arn]}
              - Effect: Allow
                Action: ["sqs:SendMessage"]
                Resource: {"Fn::GetAtt": [DelayQueue, Arn]}
              # It notes on the poller's cursor how many shards are in use.
              - Effect: Allow
                Action: ["dynamodb:UpdateItem"]
                Resource: {"Fn::GetAtt": [RunsTable, Arn]}
                Condition: {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": ["duetime#poller"]}}

  ExecutorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Claim, read and advance duetime tasks
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:BatchGetItem
              - dynamodb:PutItem
              - dynamodb:UpdateItem
              - dynamodb:PartiQLInsert
              - dynamodb:PartiQLUpdate
            Resource: [{"Fn::GetAtt": [TasksTable, Arn]}, {"Fn::GetAtt": [RunsTable, Arn]}]
          - Effect: Allow
            Action: ["dynamodb:DeleteItem", "dynamodb:PartiQLDelete"]
            Resource: {"Fn::GetAtt": [RunsTable, Arn]}
          - Effect: Allow
            Action: ["dynamodb:Query"]
            Resource: [{"Fn::GetAtt": [RunsTable, Arn]}, {"Fn::Sub": "${TasksTable.Arn}/index/taskDateTime"}]
          - Effect: Allow
            Action: ["ssm:GetParameter"]
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/duetime/${AWS::StackName}/endpoint-key

  StreamPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Read the duetime stream, and save the batches that fail
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["dynamodb:DescribeStream", "dynamodb:GetRecords", "dynamodb:GetShardIterator"]
            Resource: {"Fn::GetAtt": [TasksTable, StreamArn]}
          # IAM has no resource type for this action.
          - {Effect: Allow, Action: ["dynamodb:ListStreams"], Resource: "*"}
          - Effect: Allow
            Action: ["s3:PutObject", "s3:ListBucket"]
            Resource: [{"Fn::GetAtt": [FailureBucket, Arn]}, {"Fn::Sub": "${FailureBucket.Arn}/*"}]
            Condition: {StringEquals: {"s3:ResourceAccount": {Ref: "AWS::AccountId"}}}

  ClientPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Schedule, change and inspect duetime tasks
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - dynamodb:GetItem
              - dynamodb:BatchGetItem
              - dynamodb:PutItem
              - dynamodb:UpdateItem
              - dynamodb:DeleteItem
              - dynamodb:PartiQLInsert
              - dynamodb:PartiQLUpdate
              - dynamodb:PartiQLDelete
              - dynamodb:Scan
            Resource: {"Fn::GetAtt": [TasksTable, Arn]}
          - Effect: Allow
            Action: ["dynamodb:Query"]
            Resource:
              - {"Fn::Sub": "${TasksTable.Arn}/index/taskDateTime"}
              - {"Fn::Sub": "${TasksTable.Arn}/index/taskGroup"}
              - {"Fn::Sub": "${TasksTable.Arn}/index/taskFailed"}
          - Effect: Allow
            Action: ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query"]
            Resource: {"Fn::GetAtt": [RunsTable, Arn]}
          # `erase` deletes records, and marks claims. A client cannot write an outcome, or the poller's items.
          - Effect: Allow
            Action: ["dynamodb:DeleteItem", "dynamodb:PartiQLDelete"]
            Resource: {"Fn::GetAtt": [RunsTable, Arn]}
            Condition: {"ForAllValues:StringNotEquals": {"dynamodb:LeadingKeys": ["duetime#poller", "duetime#hand-off"]}}
          - Effect: Allow
            Action: ["dynamodb:UpdateItem", "dynamodb:PartiQLUpdate"]
            Resource: {"Fn::GetAtt": [RunsTable, Arn]}
            Condition:
              "ForAllValues:StringEquals": {"dynamodb:Attributes": [id, key, erased]}
              "ForAllValues:StringNotEquals": {"dynamodb:LeadingKeys": ["duetime#poller", "duetime#hand-off"]}
              # ForAllValues alone would pass a request for which IAM is given no attributes.
              "Null": {"dynamodb:Attributes": "false"}
          # The brakes.
          - Effect: Allow
            Action: ["dynamodb:PutItem", "dynamodb:UpdateItem"]
            Resource: {"Fn::GetAtt": [RunsTable, Arn]}
            Condition: {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": [duetime]}}
          - Effect: Allow
            Action: ["ssm:GetParameter"]
            Resource:
              - Fn::Sub: arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/duetime/${AWS::StackName}
              - Fn::Sub: arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/duetime/${AWS::StackName}/settings/*
          # A change to a group is noted for its rows that are in the TTL stream.
          - Effect: Allow
            Action: ["dynamodb:UpdateItem"]
            Resource: {"Fn::GetAtt": [RunsTable, Arn]}
            Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["duetime#group#*"]}}
          # The groups of scheduler_client, and calendars.
          - Effect: Allow
            Action: ["dynamodb:PutItem", "dynamodb:UpdateItem"]
            Resource: {"Fn::GetAtt": [RunsTable, Arn]}
            Condition: {"ForAllValues:StringEquals": {"dynamodb:LeadingKeys": ["duetime#schedule-groups", "duetime#calendars"]}}
          # Endpoints, and the key to their secrets. The first endpoint makes the key, which nobody may overwrite.
          - Effect: Allow
            Action: ["dynamodb:PutItem", "dynamodb:UpdateItem"]
            Resource: {"Fn::GetAtt": [RunsTable, Arn]}
            Condition: {"ForAllValues:StringLike": {"dynamodb:LeadingKeys": ["duetime#endpoints#??"]}}
          - Effect: Allow
            Action: ["ssm:GetParameter", "ssm:PutParameter"]
            Resource:
              Fn::Sub: arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/duetime/${AWS::StackName}/endpoint-key
            Condition: {StringNotEquals: {"ssm:Overwrite": "true"}}

  ApiPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Call duetime's API, by direct invoke or through its URL
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["lambda:InvokeFunction", "lambda:InvokeFunctionUrl"]
            Resource: {"Fn::GetAtt": [TaskScheduler, Arn]}

  # ---- Alarms go here. The topic is not encrypted: CloudWatch cannot publish under the AWS-managed key.

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [{Ref: AlarmTopic}]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: Alarms
            Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: ["sns:Publish"]
            Resource: {Ref: AlarmTopic}
            Condition: {StringEquals: {"aws:SourceAccount": {Ref: "AWS::AccountId"}}}
          - Sid: TlsOnly
            Effect: Deny
            Principal: "*"
            Action: ["sns:Publish"]
            Resource: {Ref: AlarmTopic}
            Condition: {Bool: {"aws:SecureTransport": "false"}}

Outputs:
  TasksTable:
    Description: Write plain rows here
    Value: {Ref: TasksTable}
  ClientPolicy:
    Description: Attach this to applications that use the client, the CLI or plain rows
    Value: {Ref: ClientPolicy}
  ApiPolicy:
    Description: Attach this to applications that use only the API
    Value: {Ref: ApiPolicy}
  ApiFunction:
    Description: Invoke this to schedule from any language
    Value: {Ref: TaskScheduler}
  AlarmTopic:
    Description: Subscribe to this to hear of trouble
    Value: {Ref: AlarmTopic}
